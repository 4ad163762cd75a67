// Package client calls a kslate gateway over HTTP, with the request and reply types of package api.
//
// A refusal is an [*api.Error], which errors.Is matches by its code: errors.Is(err, api.Stale). Every
// write gets an idempotency key, and calls are retried while the gateway is unreachable or busy. A write
// that fails was not applied, unless its error is an [*UnknownOutcomeError].
//
// Share one Client between goroutines: calls that overlap travel together in batches.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kslate.dev/kslate/api"
)

// The defaults of Config.
const (
	DefaultServer         = "http://127.0.0.1:8420"
	DefaultRetryFor       = 30 * time.Second
	DefaultAttemptTimeout = 15 * time.Second
)

// forever caps a duration of Config, so that a call's wait can be added to it.
const forever = 100 * 365 * 24 * time.Hour

// Config says which gateway to call, and as whom.
type Config struct {
	// Server is the gateway's URL. It may have a path, for a gateway behind a proxy.
	Server string
	// Token is an API key or a JWT.
	Token string
	// TokenFile holds the token instead. It is read for each request, so that it may rotate.
	TokenFile string
	// TLS holds the CAs to trust and the client certificate, if any.
	TLS *tls.Config
	// Transport replaces the client's own connection pool. TLS is then unused.
	Transport http.RoundTripper

	// RetryFor is how long a call is retried after its first failure. Negative means one attempt only.
	RetryFor time.Duration
	// AttemptTimeout bounds one request, not counting any wait that the call asks for.
	AttemptTimeout time.Duration
	// DisableCoalescing gives every call a request of its own.
	DisableCoalescing bool
}

// Client is safe for concurrent use.
type Client struct {
	server         string
	credential     credential
	http           *http.Client
	retryFor       time.Duration
	attemptTimeout time.Duration

	// Reads are batched apart from writes so that they never wait for a disk. Nil without coalescing.
	reads, writes *lane
}

// New checks the configuration. It does not connect.
func New(config Config) (*Client, error) {
	server, err := parseServer(cmp.Or(config.Server, DefaultServer))
	if err != nil {
		return nil, err
	}
	credential, err := newCredential(config.Token, config.TokenFile)
	if err != nil {
		return nil, err
	}
	if config.AttemptTimeout < 0 {
		return nil, errors.New("AttemptTimeout cannot be negative")
	}
	transport := config.Transport
	if transport == nil {
		transport = newTransport(config.TLS)
	}
	c := &Client{
		server:     server,
		credential: credential,
		http: &http.Client{
			Transport: transport,
			// Following a redirect can turn a write into a GET, whose success would pass for the write's.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		retryFor:       min(cmp.Or(config.RetryFor, DefaultRetryFor), forever),
		attemptTimeout: min(cmp.Or(config.AttemptTimeout, DefaultAttemptTimeout), forever),
	}
	if !config.DisableCoalescing {
		c.reads, c.writes = newLane(c), newLane(c)
	}
	return c, nil
}

// Server is the gateway's URL, with no slash at the end.
func (c *Client) Server() string { return c.server }

// Close closes idle connections. Calls in progress go on.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Text is a string as a JSON value. Invalid UTF-8 becomes U+FFFD. For other types, use [api.Marshal].
func Text(text string) api.JSON {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	return quoted
}

func parseServer(server string) (string, error) {
	if strings.Contains(server, "@") {
		return "", errors.New("the server's URL must hold no credential: give a token instead")
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(server, "?#") {
		return "", fmt.Errorf("server %q must be an http or https URL, as in %s", server, DefaultServer)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

func newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:       config.Clone(),
		TLSHandshakeTimeout:   10 * time.Second,
		ForceAttemptHTTP2:     true,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		MaxIdleConnsPerHost:   1024, // each call that waits has a connection of its own
		IdleConnTimeout:       50 * time.Second,
		WriteBufferSize:       32 << 10, // a batch leaves in one system call, and wakes the gateway once
		DisableCompression:    true,
		ExpectContinueTimeout: 5 * time.Second,
	}
}
