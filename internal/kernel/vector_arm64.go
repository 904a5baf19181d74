package kernel

import "golang.org/x/sys/cpu"

func vectorSets() []Set {
	if cpu.ARM64.HasASIMDDP {
		return []Set{NEON}
	}
	return nil
}

// VNNI is not available here, so this is never set or called.
var linearVNNI func(out *float32, stride int, x *block, rows, blocks int, panel *byte, pace int)
