package main

import (
	"fmt"
	"os"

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

Give it the settings that "pvegate serve" has or, from another machine, --url.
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
	if o.Settings, err = config.Load(cmd.Flags(), os.Environ()); err != nil {
		return o, err
	}
	if o.Token, err = client.Token(); err != nil {
		return o, err
	}
	var address string
	if address, o.CAFile = remoteFlags(cmd); address != "" {
		o.URL, err = client.ParseURL(address)
	} else if err = o.Settings.RequireUpstream(); err != nil {
		err = fmt.Errorf("%w, or name a running pvegate with --url", err)
	}
	return o, err
}
