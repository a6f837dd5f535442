package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/store/backup"
)

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Fill an empty store from a backup, or with - from the standard input.

Stop every replica first, and run this with the settings and the secret key of
"pvegate serve". The backup may be of either store, so this also moves the data from
the embedded store to Redis, and back. Jobs that were queued are parked.`,
		Example: "  pvegate restore pvegate.backup\n  docker compose run --rm -T pvegate restore - < pvegate.backup",
		Args:    oneFile,
		RunE:    restore,
	}
	config.AddFlags(cmd.Flags(), storeFlags...)
	return cmd
}

func restore(cmd *cobra.Command, args []string) error {
	s, err := config.Load(cmd.Flags(), environ(cmd))
	if err != nil {
		return err
	}
	b, err := readBackup(cmd, s, args[0])
	if err != nil {
		return err
	}
	records, err := gateway.OpenStore(cmd.Context(), s, zerolog.Nop())
	if err != nil {
		return err
	}
	defer records.Close()
	if s.RedisURL == "" {
		if err := giveToOwnerOfDir(gateway.DataFile(s)); err != nil {
			return err
		}
	}
	parked, err := b.Restore(cmd.Context(), records, limits.Default())
	if errors.Is(err, backup.ErrNotEmpty) {
		return fmt.Errorf("%w: stop every replica and remove %s, or choose another --data-dir or --redis-prefix", err, storeName(s))
	} else if err != nil {
		return err
	}
	text := fmt.Sprintf("Restored the backup of %s to %s, with %s in its history.",
		b.Taken.Local().Format(time.DateTime), storeName(s), status.Plural(len(b.Archive), "call"))
	if parked > 0 {
		text += fmt.Sprintf(" Parked %s: each starts when its client asks about it, or at `pvegate unpark`.", status.Plural(parked, "queued job"))
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), config.Printable(text))
	return err
}

func readBackup(cmd *cobra.Command, s config.Settings, path string) (*backup.Backup, error) {
	sealer, err := existingSealer(s)
	if err != nil {
		return nil, err
	}
	from, name := cmd.InOrStdin(), "the input"
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		from, name = f, path
	}
	b, err := backup.Read(from, sealer)
	if err != nil {
		return nil, fmt.Errorf("nothing was restored: %s %w", name, err)
	}
	return b, nil
}
