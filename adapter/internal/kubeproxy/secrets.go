package kubeproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// BadSecretPatch stands in for the server's refusal of a patched Secret that it
// cannot decode, which quotes the whole object.
const BadSecretPatch = "the result is not a valid Secret: check its fields' types, and that the values of data are in base64"

// hideSecret keeps that refusal from a program, whose errors end up in logs and conditions.
func hideSecret(reply *http.Response) error {
	info, isObject := request.RequestInfoFrom(reply.Request.Context())
	if !isObject || info.Verb != "patch" || info.APIGroup != "" || info.Resource != "secrets" || reply.StatusCode != http.StatusUnprocessableEntity {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxBody))
	_ = reply.Body.Close()
	if err == nil && bytes.Contains(body, []byte("patch: Invalid value")) {
		status := failure(http.StatusUnprocessableEntity, BadSecretPatch)
		status.Reason = metav1.StatusReasonInvalid
		body, err = json.Marshal(status)
		reply.Header.Set("Content-Type", "application/json")
	}
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	reply.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}
