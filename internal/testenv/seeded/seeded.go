// Package seeded, when imported, makes a package's property tests repeat exactly. To explore, run
// them with -rapid.seed=0, which draws a new seed each time.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
