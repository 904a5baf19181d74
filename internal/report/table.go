package report

import (
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// table lines up cells by their width at a terminal, where a Chinese character takes two columns.
// align has an l or an r for each column.
func table(out *strings.Builder, align string, rows [][]string) {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i := range row {
			row[i] = inert(row[i])
			widths[i] = max(widths[i], uniseg.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		var line string
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)); align[i] == 'r' {
				line += padding + cell + "  "
			} else {
				line += cell + padding + "  "
			}
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// inert keeps a caller's text from moving the cursor or turning the line around.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// bar draws the part of a line from one share of its width to another. It is never empty.
func bar(from, to float64, width int) string {
	start := min(int(from*float64(width)+0.5), width-1)
	if length := int(to*float64(width)+0.5) - start; length > 0 && to-from >= 0.5/float64(width) {
		return strings.Repeat(" ", start) + strings.Repeat("█", length)
	}
	return strings.Repeat(" ", start) + "▏"
}
