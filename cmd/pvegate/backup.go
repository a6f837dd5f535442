package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/backup"
	"github.com/pvegate/pvegate/internal/store/migrate/upgrade"
	"github.com/pvegate/pvegate/internal/wholefile"
)

var storeFlags = []string{"data-dir", "secret-key-file", "redis-url", "redis-url-file", "redis-prefix", "redis-ca", "redis-replicas"}

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the CA, IDs, jobs and history to a file",
		Long: `Save the CA, IDs, jobs and history to a file, or with - to the standard output.

It reads Redis itself, and asks the pvegate on this host for its data file. The file
is encrypted with the secret key and does not contain it: keep a copy of the key too.`,
		Example: "  pvegate backup /var/backups/pvegate.backup\n  docker compose exec -T pvegate pvegate backup - > pvegate.backup",
		Args:    oneFile,
	}
	var from origin
	cmd.Flags().BoolVar(&from.dataFile, "data-file", false, "read the data file in --data-dir, even if a Redis URL is set")
	cmd.Flags().BoolVar(&from.beforeUpgrade, "before-upgrade", false, "save Redis as it was before an upgrade changed its format, for the older release to restore")
	config.AddFlags(cmd.Flags(), append(storeFlags, "admin-listen")...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, whole, err := locate(cmd)
		if err != nil {
			return err
		}
		path := args[0]
		from.onlyRunning = !whole
		if err := checkDestination(cmd, path); err != nil {
			return err
		}
		sealer, err := existingSealer(s)
		if err != nil {
			return err
		}
		file, source, err := takeBackup(cmd.Context(), s, sealer, from)
		if err != nil {
			return err
		}
		b, err := backup.Read(bytes.NewReader(file), sealer)
		if err != nil {
			return fmt.Errorf("the backup of %s %w", source, err)
		}
		if path == "-" {
			_, err = cmd.OutOrStdout().Write(file)
		} else {
			err = wholefile.Replace(path, file, 0o600)
		}
		if err != nil {
			return fmt.Errorf("cannot write the backup: %w", err)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Backed up %s, with %s in its history. A restore needs the secret key, which is not in the backup.\n",
			config.Printable(source), status.Plural(len(b.Archive), "call"))
		return nil
	}
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes one argument, the backup's file or -", cmd.Name())
	}
	return nil
}

// checkDestination lets a backup replace nothing but an earlier one.
func checkDestination(cmd *cobra.Command, path string) error {
	if path == "-" {
		if config.IsTerminal(cmd.OutOrStdout()) {
			return errors.New("a backup is not text: send it to a file, and give `docker compose exec` the flag -T")
		}
		return nil
	}
	info, err := os.Lstat(path)
	if err != nil || (info.Mode().IsRegular() && (info.Size() == 0 || beginsWith(path, backup.Magic))) {
		return nil
	}
	return fmt.Errorf("%s exists and is not a backup: name another file", path)
}

func beginsWith(path, text string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, int64(len(text))))
	return string(start) == text
}

// existingSealer makes no key, since a new one would open nothing.
func existingSealer(s config.Settings) (*store.Sealer, error) {
	secret, err := s.ExistingSecret()
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the secret key (%w): run this as root or as the user of `pvegate serve`. "+
			"On a new machine, put the old key in that file, or set PVEGATE_SECRET_KEY", unread)
	} else if err != nil {
		return nil, err
	}
	return store.NewSealer(secret)
}

// origin says where a backup is to come from, if not from the store in the settings.
type origin struct {
	dataFile, beforeUpgrade bool
	// onlyRunning is for settings with a mistake. They may name the wrong store, but a running pvegate knows its own.
	onlyRunning bool
}

// takeBackup also says of what.
func takeBackup(ctx context.Context, s config.Settings, sealer *store.Sealer, from origin) (file []byte, source string, err error) {
	switch {
	case from.onlyRunning && (from.dataFile || from.beforeUpgrade):
		return nil, "", errors.New("mend the settings first, since they say where the store is")
	case from.beforeUpgrade && (from.dataFile || s.RedisURL == ""):
		return nil, "", errors.New("--before-upgrade needs --redis-url: the backup of a data file is before-upgrade.backup, in the data directory")
	case from.dataFile:
		s.RedisURL = ""
	case s.RedisURL == "": // Only the process that has a data file open can read it.
		c, err := client.Local(s)
		if err != nil {
			return nil, "", err
		}
		defer c.Close()
		file, err = c.Backup(ctx)
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" || from.onlyRunning {
			return file, "the pvegate on " + client.Dialable(s.AdminListen), err
		}
	}
	if _, err := os.Stat(gateway.DataFile(s)); err != nil && s.RedisURL == "" {
		return nil, "", fmt.Errorf("there is no data file to back up (%w): use the settings of `pvegate serve`", err)
	}
	records, err := gateway.OpenStore(ctx, s, zerolog.Nop())
	if err != nil {
		return nil, "", err
	}
	defer records.Close()
	if from.beforeUpgrade {
		records = upgrade.AsItWas(records, sealer)
	}
	file, err = backup.Take(ctx, records, sealer)
	return file, storeName(s), err
}

func storeName(s config.Settings) string {
	if s.RedisURL != "" {
		return "the Redis keys {" + s.RedisPrefix + "}:*"
	}
	return "the data file " + gateway.DataFile(s)
}
