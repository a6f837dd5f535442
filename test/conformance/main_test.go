package conformance

import (
	"os"
	"testing"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	os.Exit(m.Run())
}
