package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
)

const connectHelp = `

On pvegate's own host or in its container, this needs only the secret key that
"pvegate serve" has. From anywhere else, set PVEGATE_URL, and put a Proxmox API
token in PVEGATE_TOKEN or in the file that PVEGATE_TOKEN_FILE names.`

// withClient completes a command that talks to a running pvegate.
func withClient(cmd *cobra.Command, run func(*client.Client, []string) error) *cobra.Command {
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + connectHelp
	addRemoteFlags(cmd)
	config.AddFlags(cmd.Flags(), "admin-listen", "data-dir", "secret-key-file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(c, args)
	}
	return cmd
}

func addRemoteFlags(cmd *cobra.Command) {
	cmd.Flags().String("url", "", "`URL` at which clients reach pvegate (or PVEGATE_URL)")
	cmd.Flags().String("ca", "", "`FILE` with the certificate that verifies that URL (or PVEGATE_CA)")
}

func remoteFlags(cmd *cobra.Command) (address, caFile string) {
	return cmp.Or(cmd.Flag("url").Value.String(), client.Variable("PVEGATE_URL")),
		cmp.Or(cmd.Flag("ca").Value.String(), client.Variable("PVEGATE_CA"))
}

func connect(cmd *cobra.Command) (*client.Client, error) {
	address, caFile := remoteFlags(cmd)
	if address == "" {
		settings, _, err := locate(cmd)
		if err != nil {
			return nil, err
		}
		return client.Local(settings)
	}
	token, err := client.Token()
	if err != nil {
		return nil, err
	}
	return client.Remote(address, token, caFile)
}

// makeChange asks for a change, and prints what pvegate says it did.
func makeChange(cmd *cobra.Command, c *client.Client, path ...string) error {
	done, err := c.Change(cmd.Context(), path...)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), config.Printable(done))
	}
	return err
}
