package lab

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab/dial"
)

const (
	// sizePoll is above the 100 ms for which etcd gathers writes before they show in the database's size.
	sizePoll = 250 * time.Millisecond
	// metricsPoll is longer, because a page of metrics is some work for etcd.
	metricsPoll = time.Second
)

// dbUsage is what one member says of its database, in bytes. What it does not say is zero.
type dbUsage struct {
	member             string
	size, inUse, quota int64
}

func usageIn(said *pb.StatusResponse) dbUsage {
	return dbUsage{strconv.FormatUint(said.GetHeader().GetMemberId(), 16), said.DbSize, said.DbSizeInUse, said.DbSizeQuota}
}

// firstUsage asks one endpoint. Before 3.6 the quota is only in the metrics, and early releases of
// 3.6 tell their status only to root.
func (l *Lab) firstUsage(ctx context.Context, client *clientv3.Client, endpoint string) dbUsage {
	said, err := askStatus(ctx, client)
	if err != nil {
		return l.usageInMetrics(ctx, endpoint)
	}
	u := usageIn(said)
	if u.quota <= 0 {
		u.quota = l.usageInMetrics(ctx, endpoint).quota
	}
	return u
}

// usageInMetrics returns no figures if the endpoint serves no metrics to us.
func (l *Lab) usageInMetrics(ctx context.Context, endpoint string) dbUsage {
	u := dbUsage{member: endpoint}
	config, err := l.access().config()
	if err != nil {
		return u
	}
	scheme := "http://"
	if config.TLS != nil {
		scheme = "https://"
	}
	client := &http.Client{
		Timeout: probeLimit,
		Transport: &http.Transport{
			TLSClientConfig: config.TLS, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial.Endpoint(ctx, endpoint) },
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	page, _ := fetch(ctx, client, scheme+dial.Authority(endpoint)+"/metrics")
	figures := map[string]*int64{
		"etcd_mvcc_db_total_size_in_bytes": &u.size, "etcd_mvcc_db_total_size_in_use_in_bytes": &u.inUse, "etcd_server_quota_backend_bytes": &u.quota,
	}
	for line := range strings.Lines(string(page)) {
		if name, text, _ := strings.Cut(strings.TrimSpace(line), " "); figures[name] != nil {
			value, _ := strconv.ParseFloat(text, 64)
			*figures[name] = int64(value)
		}
	}
	return u
}

// pollUsage keeps the quota guard informed. While it learns nothing, the guard goes by its own count.
func (l *Lab) pollUsage() {
	var included int64
	for turn := 0; l.quota.full.Err() == nil; turn++ {
		answered := l.quota.answered.Load()
		if await.Sleep(l.healthy, l.config.pollPause(sizePoll)) != nil {
			return
		}
		ctx, cancel := context.WithTimeout(l.healthy, probeLimit)
		said, err := askStatus(ctx, l.admin)
		cancel()
		if err == nil {
			l.quota.observe(usageIn(said), included)
		} else if await.Sleep(l.healthy, l.config.pollPause(metricsPoll)) == nil {
			if u := l.usageInMetrics(l.healthy, l.endpoints[turn%len(l.endpoints)]); u.size > 0 {
				l.quota.observe(u, included)
			}
		}
		// A write counts as included only two polls after its reply, in case a member is behind.
		included = answered
	}
}
