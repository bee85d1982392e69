package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

const (
	collection = "/apis/example.com/v1/namespaces/default/loads"
	// senders is how many requests the benchmark itself has under way.
	senders = 32
)

// cluster is a fresh control plane, spoken to without any decoding.
type cluster struct {
	*sandbox.Sandbox
	http *http.Client
	// patches counts the benchmark's own, which are not the operator's writes.
	patches atomic.Int64
}

func startCluster(ctx context.Context) (*cluster, error) {
	type load struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Size     string            `json:"size"`
			Settings map[string]string `json:"settings"`
		} `json:"spec"`
	}
	crd, err := crdschema.Build(crdschema.Kind{
		Group: "example.com", Kind: "Load", Versions: []crdschema.Version{{Name: "v1", Type: reflect.TypeFor[load](), Storage: true}},
	})
	if err != nil {
		return nil, err
	}
	box, err := sandbox.Start(ctx, sandbox.Options{NoControllerManager: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}})
	if err != nil {
		return nil, err
	}
	c := &cluster{Sandbox: box}
	if c.http, err = rest.HTTPClientFor(box.Config); err == nil {
		err = c.awaitWatchCache(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, box.Stop())
	}
	return c, nil
}

// awaitWatchCache is needed since the server refuses to watch a new kind at first.
func (c *cluster) awaitWatchCache(ctx context.Context) error {
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var events io.ReadCloser
		if events, refusal = c.open(ctx, http.MethodGet, collection+"?watch=true&resourceVersion=0", ""); refusal != nil {
			return false, nil
		}
		return true, events.Close()
	})
	return errors.Join(err, refusal)
}

func (c *cluster) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Config.Host, "/")+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return response.Body, nil
}

func (c *cluster) send(ctx context.Context, method, path, body string) error {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Close() }()
	_, err = io.Copy(io.Discard, reply)
	return err
}

// create makes an object with about 1 KiB of spec, in 16 settings that differ by object.
func (c *cluster) create(ctx context.Context, name, size string) error {
	settings := jsondoc.Doc{}
	for i := range 16 {
		sum := sha256.Sum256(fmt.Append(nil, name, i))
		settings[fmt.Sprintf("setting-%02d", i)] = hex.EncodeToString(sum[:24])
	}
	return c.send(ctx, http.MethodPost, collection, jsondoc.Text(jsondoc.Doc{
		"apiVersion": "example.com/v1", "kind": "Load", "metadata": jsondoc.Doc{"name": name}, "spec": jsondoc.Doc{"size": size, "settings": settings},
	}))
}

func (c *cluster) resize(ctx context.Context, name, size string) error {
	c.patches.Add(1)
	return c.send(ctx, http.MethodPatch, collection+"/"+name, `{"spec":{"size":"`+size+`"}}`)
}

// each calls fn for n names that start with prefix, several at a time.
func each(prefix string, n int, fn func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(senders)
	for i := range n {
		group.Go(func() error { return fn(fmt.Sprintf("%s%05d", prefix, i)) })
	}
	return group.Wait()
}

var (
	counted = regexp.MustCompile(`resource="(loads|deployments|services|configmaps)"`)
	written = regexp.MustCompile(`verb="(PATCH|PUT|APPLY)"|resource="[^l]\w*".*verb="POST"`)
)

// requests asks the server how many writes, and how many requests of any kind but
// watches, others have sent for the benchmark's kinds.
func (c *cluster) requests(ctx context.Context) (writes, all float64, err error) {
	metrics, err := c.open(ctx, http.MethodGet, "/metrics", "")
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = metrics.Close() }()
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		line := lines.Bytes()
		if !bytes.HasPrefix(line, []byte("apiserver_request_total{")) || !counted.Match(line) || bytes.Contains(line, []byte(`verb="WATCH"`)) {
			continue
		}
		count, _ := strconv.ParseFloat(string(line[bytes.LastIndexByte(line, ' ')+1:]), 64)
		all += count
		if written.Match(line) && bytes.Contains(line, []byte(`dry_run=""`)) {
			writes += count
		}
	}
	return writes - float64(c.patches.Load()), all, lines.Err()
}
