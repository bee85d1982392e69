package kube

import (
	"bytes"
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maxPageSize = 250
	// slowPage is well within the minute after which the server cuts a reply off.
	slowPage = 20 * time.Second
)

// Pager fits the pages of a list to the size of its objects and the speed of the
// link. The zero Pager is ready, for one goroutine at a time.
type Pager struct{ size int64 }

// Fetch reads one page. It asks again for fewer objects if the page is cut off.
func (p *Pager) Fetch(ctx context.Context, r *Resource, namespace string, options metav1.ListOptions, page *bytes.Buffer) error {
	for {
		began := time.Now()
		options.Limit = cmp.Or(p.size, maxPageSize)
		err := r.listInto(ctx, namespace, options, page)
		cutOff := err != nil && page.Len() > 0 // a proxy may have less patience than the server
		switch took := time.Since(began); {
		case took >= slowPage || cutOff:
			// Nothing arrives through a proxy that waits for the whole reply.
			arrived := cmp.Or(int64(bytes.Count(page.Bytes(), []byte(`"resourceVersion":`))), options.Limit)
			p.size = max(min(arrived, options.Limit)/4, 1)
			if cutOff && options.Limit > 1 {
				continue
			}
		case took < slowPage/4 && err == nil:
			p.size = min(2*options.Limit, maxPageSize)
		}
		return err
	}
}
