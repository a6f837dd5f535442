package migrate_test

// This defines the families of the outbox, which the tests of package migrate cannot import themselves.
import _ "github.com/pvegate/pvegate/internal/observe/notify"
