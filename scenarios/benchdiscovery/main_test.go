package benchdiscovery

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }
