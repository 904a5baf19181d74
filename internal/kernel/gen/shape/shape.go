// Package shape holds what the x86 and NEON generators share. The layouts and limits repeat those
// of package kernel, which explains them and whose tests fail if the two differ.
package shape

// Limits of quantised values.
const (
	MaxValue  = 127
	MaxLength = 178
	MinScale  = 1e-12
	ZeroPoint = 128
)

// The fields of a block of activations, as offsets in bytes.
const (
	BlockLen    = 64
	Scale       = 64
	HalfOffsets = 68
	Offset      = 72
	BlockSize   = 76
)

// Sizes in bytes within a panel of weights. A line is four inputs of each of its 16 rows.
const (
	Line        = 64
	PanelBlock  = 1024
	PanelBiases = 64
	PanelFooter = 128
)

// TileRows is the most rows that a matrix kernel keeps in registers.
const TileRows = 6

// GELULimit is the magnitude beyond which GELU(x) is taken to be max(x, 0).
const GELULimit = 4

// GELU is a minimax fit of GELU(x) - max(x, 0) as a polynomial in |x|, highest power first, with an
// error of about 1e-4.
var GELU = []float32{
	-5.72620756e-05, 0.00158312034, -0.0162282553, 0.0797535598, -0.183636983,
	0.0900911601, 0.365274137, -0.495221345, -0.000111054764,
}

// Exp2 is a minimax fit of 2^t on [-1/2, 1/2], highest power first, with a relative error of 3e-6.
var Exp2 = []float32{0.00957011663, 0.0559179362, 0.240247452, 0.693121806, 0.999999261}

// MinExponent keeps softmax's weights clear of subnormal numbers, which are slow.
const MinExponent = -64
