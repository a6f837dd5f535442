package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/doctor"
	"github.com/pvegate/pvegate/internal/config"
)

func newDoctorCommand() *cobra.Command {
	var testNotify bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and print the settings for clients",
		Long: `Check the upstreams, the certificate and the store, and print the settings to paste
into Terraform, capmox, Packer and Ansible. It changes nothing, and exits 1 if a
check fails.

On pvegate's host it asks the running pvegate for its settings. Before the first start,
give it the settings that "pvegate serve" will have. From another machine, give it --url.
With a Proxmox API token in PVEGATE_TOKEN, or in the file that PVEGATE_TOKEN_FILE
names, it also checks the token's privileges, the ID ranges, the names of callers and
storages in the settings, that all upstreams are one cluster, and to which nodes the
token can clone each template.`,
		Example: "  pvegate doctor --config /etc/pvegate/pvegate.yaml\n  docker compose exec -e PVEGATE_TOKEN pvegate pvegate doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o, err := doctorOptions(cmd)
			if err != nil {
				return err
			}
			o.TestNotify = testNotify
			o.Command = func(name string) (string, bool) { return pastable(cmd, o.Remote(), name) }
			return doctor.Run(cmd.Context(), o, cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&testNotify, "test-notify", false, "send a test to each notification URL")
	addRemoteFlags(cmd)
	config.AddFlags(cmd.Flags())
	return cmd
}

func doctorOptions(cmd *cobra.Command) (o doctor.Options, err error) {
	if o.Settings, err = config.Load(cmd.Flags(), environ(cmd)); err != nil {
		return o, err
	}
	if o.Token, err = client.Token(); err != nil {
		return o, err
	}
	var address string
	if address, o.CAFile = remoteFlags(cmd); address != "" {
		o.URL, err = client.ParseURL(address)
	} else if missing := o.Settings.RequireUpstream(); missing != nil {
		if o.Settings, err = settingsOfRunning(cmd, o.Settings); err != nil {
			err = fmt.Errorf("%w, or name a running pvegate with --url (none on this machine told its settings: %w)", missing, err)
		}
	}
	return o, err
}

// settingsOfRunning asks the pvegate on this machine what it was started with. The command's own settings win.
func settingsOfRunning(cmd *cobra.Command, own config.Settings) (config.Settings, error) {
	c, err := client.Local(own)
	if err != nil {
		return own, err
	}
	defer c.Close()
	variables, err := c.Variables(cmd.Context())
	if err != nil {
		return own, err
	}
	s, err := config.Load(cmd.Flags(), config.Over(variables, environ(cmd)))
	if err != nil {
		return own, err
	}
	return s, s.RequireUpstream()
}
