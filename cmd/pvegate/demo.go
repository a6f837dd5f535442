package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var serve bool
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show four faults and their cure against a simulated Proxmox",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Live = config.IsTerminal(cmd.OutOrStdout())
			d, err := demo.Start(cmd.Context(), options)
			if err != nil {
				return err
			}
			defer d.Close()
			if err := d.Run(cmd.Context(), cmd.OutOrStdout()); err != nil || !serve {
				return err
			}
			d.Invite(cmd.OutOrStdout())
			<-cmd.Context().Done()
			return nil
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "afterwards keep the proxy and the simulator running, and print their URLs, a login and a token")
	cmd.Flags().StringVar(&options.Listen, "listen", "127.0.0.1:0", "address of the proxy; port 0 picks a free one")
	cmd.Flags().StringVar(&options.SimulatorListen, "simulator-listen", "127.0.0.1:0", "address of the simulator behind it")
	return cmd
}
