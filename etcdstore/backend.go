package etcdstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Backend is a connection to etcd, external or embedded.
type Backend struct {
	Client *clientv3.Client

	kv       pb.KVClient
	watch    pb.WatchClient
	embedded *embeddedServer // nil for an external etcd
}

// External says how to reach an etcd cluster.
type External struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
	User, Password            string
}

const connectTimeout = 5 * time.Second

// Connect fails, with the cause, if no member answers within a few seconds.
func Connect(ctx context.Context, etcd External) (*Backend, error) {
	backend, err := connect(ctx, etcd)
	if err != nil {
		return nil, fmt.Errorf("cannot reach etcd at %s: %w", strings.Join(etcd.Endpoints, ","), err)
	}
	return backend, nil
}

func connect(ctx context.Context, etcd External) (*Backend, error) {
	tlsConfig, err := etcd.tls()
	if err != nil {
		return nil, err
	}
	config := clientv3.Config{
		Endpoints:            etcd.Endpoints,
		TLS:                  tlsConfig,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		Logger:               zap.NewNop(), // the store logs what fails
		DialOptions: []grpc.DialOption{
			// gRPC's own back-off would leave a replica down for minutes after etcd is back.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: connectTimeout,
			}),
			grpc.WithChainUnaryInterceptor(neverResend),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			// Fixed windows spare each reply the ping with which gRPC sizes them.
			grpc.WithInitialWindowSize(8 << 20), grpc.WithInitialConnWindowSize(16 << 20),
			grpc.WithWriteBufferSize(256 << 10), // most transactions then leave in one system call
		},
	}
	// Logging in hides why a connection failed behind a time-out, so connect without it first.
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	if err := awaitConnection(ctx, client); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	if etcd.User != "" {
		_ = client.Close()
		config.Username, config.Password, config.DialTimeout = etcd.User, etcd.Password, connectTimeout
		if client, err = clientv3.New(config); err != nil {
			return nil, fmt.Errorf("logging in as %q: %w", etcd.User, err)
		}
	}
	return &Backend{Client: client, kv: pb.NewKVClient(client.ActiveConnection()), watch: pb.NewWatchClient(client.ActiveConnection())}, nil
}

// neverResend hides the two codes after which etcd's client sends any call again, even a write that was applied.
// The copy would fail its guards, look like a lost race, and be decided and applied a second time.
func neverResend(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if code := status.Code(err); (code == codes.Canceled || code == codes.DeadlineExceeded) && ctx.Err() == nil {
		return status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	return err
}

// awaitConnection takes any answer from etcd, even a refusal, as success.
func awaitConnection(ctx context.Context, client *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	cause := errors.New("no answer")
	for {
		_, err := pb.NewKVClient(client.ActiveConnection()).Range(ctx, &pb.RangeRequest{Key: []byte{0}, Serializable: true})
		if status.Code(err) == codes.Unavailable {
			cause = errors.New(status.Convert(err).Message())
		} else if ctx.Err() == nil {
			return nil
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return cause
		}
	}
}

func (e External) tls() (*tls.Config, error) {
	if e.CAFile == "" && e.CertFile == "" && e.KeyFile == "" {
		return nil, nil // an https:// endpoint then uses the system's roots
	}
	for _, endpoint := range e.Endpoints {
		if strings.HasPrefix(endpoint, "http://") {
			return nil, fmt.Errorf("%s would not use the TLS files that were given: write https://", endpoint)
		}
	}
	return transport.TLSInfo{TrustedCAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile}.ClientConfig()
}

// Close ends the connection, and stops etcd if it is embedded.
func (b *Backend) Close() {
	_ = b.Client.Close() // it reports only that its own context ended
	if b.embedded != nil {
		b.embedded.close()
	}
}

func (b *Backend) status(ctx context.Context) (*pb.StatusResponse, error) {
	if b.embedded != nil {
		server := b.embedded.etcd.Server
		return &pb.StatusResponse{DbSize: server.Backend().Size(), DbSizeInUse: server.Backend().SizeInUse(), DbSizeQuota: server.Cfg.QuotaBackendBytes}, nil
	}
	return pb.NewMaintenanceClient(b.Client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
}
