package kernel

import "golang.org/x/sys/cpu"

func vectorSets() []Set {
	if cpu.ARM64.HasASIMDDP {
		return []Set{NEON}
	}
	return nil
}
