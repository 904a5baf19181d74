package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sooner-llm/sooner/internal/table"
	"golang.org/x/term"
)

type consentFlag struct {
	Yes bool `short:"y" help:"Accept the stated cost without asking."`
}

// confirm states a cost, and fails unless the user accepts it.
func (f consentFlag) confirm(ctx context.Context, notice string) error {
	if fmt.Fprintln(os.Stderr, notice); f.Yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("nothing was spent: add --yes to accept that cost")
	}
	fmt.Fprint(os.Stderr, "Go on? [y/N] ")
	word, err := interruptibly(ctx, func() (word string, _ error) {
		_, _ = fmt.Scanln(&word) // no word is a no
		return word, nil
	})
	if yes, _ := table.Bool(word); err == nil && !yes {
		err = errors.New("nothing was spent")
	}
	return err
}
