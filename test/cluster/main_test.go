package cluster

import (
	"testing"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnceIfShort()
	m.Run()
}
