package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
)

func newCertCommand() *cobra.Command {
	var fingerprint bool
	cmd := &cobra.Command{
		Use:     "cert",
		Short:   "Print the certificate for clients to trust",
		Example: "  pvegate cert > pvegate-ca.pem\n  SSL_CERT_FILE=pvegate-ca.pem tofu apply",
		Args:    cobra.NoArgs,
		RunE: withLocation(func(cmd *cobra.Command, settings config.Settings) error {
			exported, err := certs.ReadExported(settings.TLS.ExportDir)
			if err != nil {
				return err
			}
			if fingerprint {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), exported.Fingerprint)
			} else {
				_, err = cmd.OutOrStdout().Write(exported.PEM)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&fingerprint, "fingerprint", false, "print the SHA-256 fingerprint of the server's certificate instead")
	config.AddFlags(cmd.Flags(), "data-dir")
	return cmd
}
