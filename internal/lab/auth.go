package lab

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// tokenSetting returns the members' auth-token setting, and writes the key that it names.
func (l *Lab) tokenSetting() (string, error) {
	if l.config.TokenTTL == 0 {
		return "simple", nil
	}
	key := filepath.Join(l.workspace.Folder, "jwt.key")
	return fmt.Sprintf("jwt,sign-method=HS256,priv-key=%s,ttl=%v", key, l.config.TokenTTL), os.WriteFile(key, []byte(rand.Text()), 0o600)
}

// enableAuth gives our cluster a root user with a random password, as which all clients then log in.
func (l *Lab) enableAuth(ctx context.Context) error {
	client, user := l.members[0].client, clientv3.AuthConfig{Username: "root", Password: rand.Text()}
	_, err := client.RoleAdd(ctx, "root")
	if err == nil {
		_, err = client.UserAdd(ctx, user.Username, user.Password)
	}
	if err == nil {
		_, err = client.UserGrantRole(ctx, user.Username, "root")
	}
	if err == nil {
		_, err = client.AuthEnable(ctx)
	}
	if err != nil {
		return fmt.Errorf("turning authentication on: %w", err)
	}
	l.config.Auth = &user
	return nil
}
