package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
)

func newReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release [VMID[:MARK]...]",
		Short: "Free reserved or withheld IDs",
		Long: `Free reserved or withheld IDs, lift any refusal to stop or destroy their guests, and
dismiss the findings about them. Name the IDs, or choose them by caller, by range or
by both. It exits 1 if any is left.

A dry run prints each ID with a mark. Named with its mark, an ID is left if it has
changed hands since.

First make sure that no client still takes an ID for its own: a late delete destroys
whichever guest has it.`,
		Example: "  pvegate release --range 1000-1999 --dry-run",
	}
	var s status.Selection
	addSelection(cmd, &s, "VMIDs")
	return withClient(cmd, func(c *client.Client, args []string) error {
		if len(args) == 1 && !s.DryRun && !strings.Contains(args[0], ":") {
			return makeChange(cmd, c, "ids", args[0], "release")
		}
		s.Marks = map[int]string{}
		for _, arg := range args {
			number, mark, marked := strings.Cut(arg, ":")
			vmid, ok := pve.ParseVMID(number)
			if !ok {
				return fmt.Errorf("%q is not a VMID: give numbers from 100 to 999999999, or --range", arg)
			}
			s.IDs = append(s.IDs, vmid)
			if marked {
				s.Marks[vmid] = mark
			}
		}
		return changeMany(cmd, c, "ids/release", s)
	})
}
