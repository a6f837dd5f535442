package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
)

// addSelection lets a command take its things as arguments, or choose them by flags.
func addSelection(cmd *cobra.Command, s *status.Selection, things string) {
	cmd.Flags().StringVar(&s.Caller, "caller", "", "take all of this `CALLER`'s: a token, a user with its tokens, or a team")
	cmd.Flags().StringVar(&s.Range, "range", "", "take all whose VMID is in `FROM-TO`")
	cmd.Flags().BoolVar(&s.DryRun, "dry-run", false, "list what would be done, and change nothing")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"caller", "range"} {
			if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" { // An unset shell variable must not widen the choice.
				return fmt.Errorf("--%s is empty", name)
			}
		}
		if s.Chosen() == (len(args) > 0) || slices.Contains(args, "") {
			return fmt.Errorf("%s takes either %s, or --caller or --range: `pvegate status` lists them", cmd.Name(), things)
		}
		return nil
	}
}

// changeMany prints what became of a selection, and fails if any of it was left.
func changeMany(cmd *cobra.Command, c *client.Client, path string, s status.Selection) error {
	changes, err := c.ChangeMany(cmd.Context(), path, s)
	if err != nil {
		return err
	}
	if _, err = fmt.Fprint(cmd.OutOrStdout(), changes.Text()); err == nil && len(changes.Left) > 0 {
		err = errors.New("not all that was selected can be changed")
	}
	return err
}
