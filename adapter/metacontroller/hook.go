package metacontroller

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
)

const (
	defaultTimeout = 10 * time.Second
	maxAnswer      = 32 << 20
	// maxQuote is how much of a bad answer a message shows.
	maxQuote = 200
	// Retry-After is held between these.
	minPause, maxPause = time.Second, time.Hour
)

// hook is one webhook of a controller.
type hook struct {
	*endpoint
	name       string
	v2, strict bool
	timeout    time.Duration
	usesETag   bool
	// etagLife is zero for no limit.
	etagLife time.Duration
	// etagCleanup is how long an expired answer may stay in memory; zero for no limit.
	etagCleanup time.Duration
}

type answer struct {
	body     []byte
	etag     string
	received time.Time
}

func newHook(name string, spec *hookSpec, configs []endpointConfig, resolve map[string]string) (*hook, error) {
	web := spec.Webhook
	mode := web.ResponseUnmarshallMode
	h := &hook{
		name: name, v2: spec.Version == "v2", strict: mode == "strict" || mode == "" && spec.Version == "v2", timeout: defaultTimeout,
		usesETag: web.ETag.Enabled, etagLife: time.Duration(web.ETag.CacheTimeoutSeconds) * time.Second,
		etagCleanup: time.Duration(web.ETag.CacheCleanupSeconds) * time.Second,
	}
	if web.Timeout != nil {
		h.timeout = web.Timeout.Duration
	}
	switch {
	case !h.v2 && cmp.Or(spec.Version, "v1") != "v1":
		return nil, adapt.At(fmt.Errorf("the version %q is not supported: write v1 or v2", spec.Version), "version")
	case mode != "" && mode != "strict" && mode != "loose":
		return nil, adapt.At(fmt.Errorf("%q is not supported: write strict or loose", mode), "webhook", "responseUnMarshallMode")
	case h.timeout <= 0:
		return nil, adapt.At(fmt.Errorf("%v is not above zero: write it like 10s", h.timeout), "webhook", "timeout")
	}
	var err error
	h.endpoint, err = newEndpoint(web, configs, resolve)
	return h, adapt.At(err, "webhook")
}

// failure names the hook. It leaves out the URL's user and query, which may hold
// a token, since the message goes to Events and onto the parent.
func (h *hook) failure(err error) error {
	return fmt.Errorf("%s hook %s://%s%s: %w", h.name, h.url.Scheme, h.url.Host, h.url.EscapedPath(), err)
}

// call posts a question about r's object, and decodes the answer. With nil tags, no
// ETag is sent or kept.
func call[Reply any](ctx context.Context, h *hook, r *request, tags *tagged, question any) (reply Reply, err error) {
	limited, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	got, err := h.post(limited, r, question, tags.last(h))
	if err == nil {
		reply, err = decode[Reply](got.body, h.strict)
	}
	if err != nil {
		if limited.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("no whole answer within %v: make it quicker, or raise its timeout", h.timeout)
		}
		return reply, h.failure(err)
	}
	tags.keep(h, got)
	return reply, nil
}

func (h *hook) post(ctx context.Context, r *request, question any, last answer) (answer, error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer{}, err
	}
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	outgoing.Header.Set("Content-Type", "application/json")
	if last.etag != "" {
		outgoing.Header.Set("If-None-Match", last.etag)
	}
	response, err := h.send(outgoing, r.Client)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests:
		return answer{}, handler.Wait(pauseOf(response.Header.Get("Retry-After"), time.Now()), "the %s hook is busy", h.name)
	case last.etag != "" && (code == http.StatusNotModified || code == http.StatusPreconditionFailed):
		return last, nil
	case code != http.StatusOK:
		start, _ := io.ReadAll(io.LimitReader(response.Body, maxQuote)) // the code says enough
		return answer{}, fmt.Errorf("it answered with status %d, not 200: %q", code, start)
	}
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1)); err != nil {
		return answer{}, fmt.Errorf("its answer broke off: %w", err)
	}
	if len(body) > maxAnswer {
		return answer{}, errors.New("its answer is over the limit of " + strconv.Itoa(maxAnswer>>20) + " MiB")
	}
	return answer{body, response.Header.Get("ETag"), time.Now()}, nil
}

func pauseOf(retryAfter string, now time.Time) time.Duration {
	var pause time.Duration
	if seconds, err := strconv.ParseFloat(retryAfter, 64); err == nil {
		pause = inSeconds(seconds)
	} else if date, err := time.Parse(time.RFC1123, retryAfter); err == nil {
		pause = date.Sub(now)
	}
	return min(max(pause, minPause), maxPause)
}

// inSeconds does not overflow.
func inSeconds(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(seconds, 0), century) * float64(time.Second))
}
