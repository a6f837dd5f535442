package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/config"
)

// environ returns the variables for any command but serve, which gets the packaged ones from systemd.
func environ(cmd *cobra.Command) []string { return config.WithPackaged("/", cmd.Flags(), os.Environ()) }

// locate loads the settings for a command that needs only to find the pvegate on this machine.
// It warns of a mistake that does not keep it from that, and then reports that they are not whole.
func locate(cmd *cobra.Command) (s config.Settings, whole bool, err error) {
	s, flaw, err := config.Locate(cmd.Flags(), environ(cmd))
	if flaw != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "pvegate: warning: the settings have a mistake, so pvegate will not reload or start with them:", config.Printable(flaw.Error()))
	}
	return s, flaw == nil, err
}

// withLocation runs a command with what locate finds.
func withLocation(run func(*cobra.Command, config.Settings) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		settings, _, err := locate(cmd)
		if err != nil {
			return err
		}
		return run(cmd, settings)
	}
}
