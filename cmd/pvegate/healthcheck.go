package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
)

const healthcheckTimeout = 3 * time.Second

func newHealthcheckCommand() *cobra.Command {
	var ready bool
	cmd := &cobra.Command{
		Use:   "healthcheck",
		Short: "Exit 0 if the pvegate on this machine is alive",
		Args:  cobra.NoArgs,
		RunE: withLocation(func(cmd *cobra.Command, settings config.Settings) error {
			path := "/healthz"
			if ready {
				path = "/readyz"
			}
			if err := askHealth(cmd.Context(), settings.AdminListen, path); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "ok")
			return err
		}),
	}
	cmd.Flags().BoolVar(&ready, "ready", false, "ask whether it is ready for clients, not only alive")
	config.AddFlags(cmd.Flags(), "admin-listen")
	return cmd
}

func askHealth(ctx context.Context, listen, path string) error {
	target := url.URL{Scheme: "http", Host: client.Dialable(listen), Path: path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	// Its own transport, so that HTTP_PROXY cannot divert the check.
	direct := http.Client{Timeout: healthcheckTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := direct.Do(request)
	if err != nil {
		return fmt.Errorf("no answer on %s (%w): start `pvegate serve`, or set the --admin-listen that it uses", target.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return fmt.Errorf("%s answered %d: %s", path, response.StatusCode, strings.TrimSpace(string(reason)))
	}
	return nil
}
