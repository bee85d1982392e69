package testcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

// A loan is one connection to a pool, which carries a request and its reply at a time.
type loan struct {
	collectsGarbage bool

	mu   sync.Mutex
	conn net.Conn
}

type verb int

const (
	begin verb = iota
	addUser
	compactEtcd
	backUpEtcd
	restoreEtcd
	restartAPIServer
	giveBack
)

type request struct {
	Verb    verb
	Options sandbox.Options
	User    string
	Groups  []string
}

type reply struct {
	Error           string
	Host            string
	TLS             rest.TLSClientConfig
	Kubeconfig      string
	CollectsGarbage bool
}

func (r reply) config() *rest.Config {
	return &rest.Config{Host: r.Host, TLSClientConfig: r.TLS, QPS: -1}
}

func borrow(address string, options sandbox.Options) (*Cluster, error) {
	conn, err := net.Dial("unix", address)
	if err != nil {
		return nil, fmt.Errorf("reach the pool of sandboxes: %w; unset %s to do without", err, PoolVariable)
	}
	l := &loan{conn: conn}
	options.Progress = nil
	lent, err := l.ask(request{Verb: begin, Options: options})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l.collectsGarbage = lent.CollectsGarbage
	return &Cluster{lent.config(), lent.Kubeconfig, l}, nil
}

// ask takes no context, since the sandbox bounds each of its steps.
func (l *loan) ask(r request) (answer reply, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err = json.NewEncoder(l.conn).Encode(r); err == nil {
		err = json.NewDecoder(l.conn).Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("ask the pool of sandboxes: %w", err)
	}
	if answer.Error != "" {
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func (l *loan) AddUser(name string, groups ...string) (*rest.Config, error) {
	user, err := l.ask(request{Verb: addUser, User: name, Groups: groups})
	return user.config(), err
}

func (l *loan) CollectsGarbage() bool { return l.collectsGarbage }

func (l *loan) order(v verb) error {
	_, err := l.ask(request{Verb: v})
	return err
}

func (l *loan) CompactEtcd(context.Context) error      { return l.order(compactEtcd) }
func (l *loan) BackUpEtcd(context.Context) error       { return l.order(backUpEtcd) }
func (l *loan) RestoreEtcd(context.Context) error      { return l.order(restoreEtcd) }
func (l *loan) RestartAPIServer(context.Context) error { return l.order(restartAPIServer) }
func (l *loan) Stop() error                            { return errors.Join(l.order(giveBack), l.conn.Close()) }
