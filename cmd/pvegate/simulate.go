package main

import (
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/demo"
)

func newSimulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Run a simulated Proxmox cluster of three nodes, to try pvegate and your tools on",
		Args:  cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:8106", "`ADDRESS` of the cluster's first node")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return demo.Simulate(cmd.Context(), *listen, cmd.OutOrStdout())
	}
	return cmd
}
