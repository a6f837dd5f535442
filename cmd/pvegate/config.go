package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/store/redis"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check a file of settings",
		// Without this, a misspelt "check" would print the help and exit 0, and so pass any file.
		RunE: func(*cobra.Command, []string) error { return errors.New("write `pvegate config check FILE`") },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "check FILE [FILE]",
		Short: "Exit 0 if pvegate would accept a file of settings",
		Long: `Check a YAML config file, or a file of variables such as .env or /etc/default/pvegate.
Name one of each to check them together. It exits 1 at the first mistake, and says where that is.

It uses no network, reads no PVEGATE_* variable, and opens none of the files that the
settings name. So it works on a copy, and on another machine. "pvegate doctor" checks the rest.`,
		Example: "  pvegate config check /etc/pvegate/pvegate.yaml /etc/default/pvegate\n  validate: pvegate config check %s    # in an Ansible task",
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return errors.New("name the file to check")
			}
			return nil
		},
		RunE: checkConfig,
	})
	return cmd
}

func checkConfig(cmd *cobra.Command, files []string) error {
	s, err := config.Check(files...)
	if err != nil {
		return err
	}
	if s.RedisURL != "" {
		if err := redis.CheckURL(s.RedisURL); err != nil {
			return fmt.Errorf("redis-url: %w", err)
		}
	}
	text := "No upstream is set here, so pvegate must get one from a flag, a variable or another file."
	if s.RequireUpstream() == nil {
		var hosts []string
		for _, u := range s.Upstreams {
			hosts = append(hosts, u.Host)
		}
		text = "Proxmox is at " + strings.Join(hosts, ", ") + "."
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "The settings are valid.", text)
	return err
}
