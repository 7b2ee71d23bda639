package lab_test

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }
