package certs

import (
	"slices"

	"github.com/rs/zerolog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// zapLogger passes certmagic's log to pvegate's. Its progress notes become debug
// lines, and its own debug lines, which dump HTTP headers, are dropped.
func zapLogger(log zerolog.Logger) *zap.Logger {
	return zap.New(zapCore{LevelEnabler: zapcore.InfoLevel, log: log})
}

type zapCore struct {
	zapcore.LevelEnabler
	log    zerolog.Logger
	fields []zapcore.Field
}

func (c zapCore) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c zapCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c zapCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := zerolog.ErrorLevel
	switch entry.Level {
	case zapcore.InfoLevel:
		level = zerolog.DebugLevel
	case zapcore.WarnLevel:
		level = zerolog.WarnLevel
	}
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoder)
	}
	c.log.WithLevel(level).Fields(encoder.Fields).Msg("ACME: " + entry.Message)
	return nil
}

func (zapCore) Sync() error { return nil }
