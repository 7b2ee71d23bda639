package lab

import "context"

// Ping returns once etcd has answered. It asks for the member list, which from etcd 3.5 on waits
// for Raft and the disk, and which adds nothing to the key-value requests that are being counted.
func (l *Lab) Ping(ctx context.Context) error {
	_, err := l.admin.MemberList(ctx)
	return err
}
