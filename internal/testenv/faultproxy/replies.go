package faultproxy

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const injected = "fault injected by the test's proxy"

// Fail answers with a Kubernetes Status that has this code and its usual reason:
// Conflict for 409, Expired for 410, and so on.
func Fail(w http.ResponseWriter, code int) {
	writeStatus(w, failure(code, injected))
}

// Throttle answers 429 with a Retry-After header. client-go retries such a
// request by itself, up to ten times.
func Throttle(w http.ResponseWriter, retryAfterSeconds int32) {
	status := failure(http.StatusTooManyRequests, injected)
	status.Details = &metav1.StatusDetails{RetryAfterSeconds: retryAfterSeconds}
	w.Header().Set("Retry-After", strconv.Itoa(int(retryAfterSeconds)))
	writeStatus(w, status)
}

// LoseReply lets the server carry out r, which must not be a watch, and then
// resets the stream in place of the reply. It does not return.
func LoseReply(r *http.Request, forward http.Handler) {
	forward.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
	panic(http.ErrAbortHandler)
}

func failure(code int, message string) *metav1.Status {
	reason := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).ErrStatus.Reason
	if code == http.StatusGone {
		reason = metav1.StatusReasonExpired
	}
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(code),
		Reason:   reason,
		Message:  message,
	}
}

func writeStatus(w http.ResponseWriter, status *metav1.Status) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // fails only if the client has gone
}
