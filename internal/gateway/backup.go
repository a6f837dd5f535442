package gateway

import (
	"context"
	"net/url"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/store/backup"
)

// DataFile is where the embedded store lies.
func DataFile(s config.Settings) string { return filepath.Join(s.DataDir, "pvegate.db") }

// upgradeBackupFile is where the store is saved before its format changes. Several stores may share a data directory.
func upgradeBackupFile(s config.Settings) string {
	if s.RedisURL != "" {
		return filepath.Join(s.DataDir, "before-upgrade."+url.QueryEscape(s.RedisPrefix)+".backup")
	}
	return filepath.Join(s.DataDir, "before-upgrade.backup")
}

// IgnoredDataFile returns a warning if the settings name Redis while there is a data file, or else "".
func IgnoredDataFile(s config.Settings) string {
	if _, err := os.Stat(DataFile(s)); err != nil || s.RedisURL == "" {
		return ""
	}
	file := shellescape.Quote(filepath.Join(s.DataDir, "pvegate.backup")) // A container can write nowhere else.
	return "the data file " + DataFile(s) + " is ignored, because a Redis URL is set: its CA, IDs, jobs and history are not in use. " +
		"To move them, run `pvegate backup --data-file " + file + "`, then `pvegate restore " + file + "` with a --redis-prefix " +
		"that is empty and unused, and restart every replica with that prefix. If they have been moved or are not wanted, remove the file"
}

func (g *Gateway) backup(ctx context.Context) ([]byte, error) {
	g.Ledger.FlushNotes(ctx)
	file, err := backup.Take(ctx, g.records, g.Ledger.Sealer)
	if err == nil {
		g.log.Info().Int("bytes", len(file)).Msg("a backup was taken")
	}
	return file, err
}
