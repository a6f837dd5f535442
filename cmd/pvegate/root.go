package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/version"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "pvegate",
		Short:         "A proxy for Proxmox VE that gives every caller its own VMID and queues clones",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          rejectUnknownCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.AddCommand(
		newServeCommand(),
		newDemoCommand(),
		newSimulateCommand(),
		newStatusCommand(),
		newHistoryCommand(),
		newReportCommand(),
		newReleaseCommand(),
		newCancelCommand(),
		newReloadCommand(),
		newUnparkCommand(),
		newDrainCommand(),
		newResumeCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newDoctorCommand(),
		newConfigCommand(),
		newCertCommand(),
		newHealthcheckCommand(),
		newVersionCommand(),
	)
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(explainFlagError)
	for _, cmd := range root.Commands() {
		completeChoices(cmd)
	}
	return root
}

func rejectUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return fmt.Errorf("unknown command %q: did you mean %q?", args[0], config.Nearest(args[0], names))
}

// explainFlagError names the nearest flag, and leaves out a value that may be a secret.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	}
	name, dashes := unknown.GetSpecifiedName(), "--"
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		name, _, _ = strings.Cut(short, "=")
		dashes = "-"
	}
	if !cmd.HasParent() {
		return cmp.Or(rejectUnknownCommand(cmd, cmd.Flags().Args()),
			fmt.Errorf("unknown flag %s%s: name a command first, as in `pvegate serve`", dashes, name))
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return fmt.Errorf("unknown flag %s%s: did you mean --%s? See `%s --help`", dashes, name, config.Nearest(name, names), cmd.CommandPath())
}

func completeChoices(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if choices := config.Choices(flag); choices != nil {
			// This fails only for a flag that is absent or already has a completion.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
}
