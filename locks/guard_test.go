package locks_test

import (
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/locks"
)

func TestGuardAdmitsTokensInOrder(t *testing.T) {
	var guard locks.Guard
	var admitted []locks.Token
	var callers sync.WaitGroup
	for token := range locks.Token(200) {
		callers.Go(func() {
			_ = guard.Do(token, func() error {
				admitted = append(admitted, token)
				return nil
			})
		})
	}
	callers.Wait()
	if !slices.IsSorted(admitted) || admitted[0] == 0 || admitted[len(admitted)-1] != 199 {
		t.Errorf("admitted %v", admitted)
	}
}

func TestGuardRemembersATokenWhoseAccessFailed(t *testing.T) {
	var guard locks.Guard
	fail := func() error { return io.EOF }
	libtest.Is(t, guard.Do(0, fail), locks.ErrStaleToken)
	libtest.Is(t, guard.Do(2, fail), io.EOF)
	libtest.Is(t, guard.Do(2, fail), io.EOF)
	libtest.Is(t, guard.Do(1, fail), locks.ErrStaleToken)
}

func TestGuardLetsReadersShare(t *testing.T) {
	var guard locks.Guard
	access := func() error { return nil }
	libtest.Is(t, guard.Do(1, access), nil)
	libtest.Is(t, guard.DoShared(3, access), nil)
	libtest.Is(t, guard.DoShared(2, access), nil)
	libtest.Is(t, guard.Do(1, access), locks.ErrStaleToken)
	libtest.Is(t, guard.Do(4, access), nil)
	libtest.Is(t, guard.DoShared(3, access), locks.ErrStaleToken)
}
