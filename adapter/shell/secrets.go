package shell

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
)

var secretKind = schema.GroupKind{Kind: "Secret"}

// withoutSecrets withholds a filter's error if it may quote a Secret.
func withoutSecrets(kind schema.GroupVersionKind, err error) error {
	if kind.GroupKind() == secretKind {
		return errors.New("the filter failed, with a message that may quote the Secret: try it with the jq program")
	}
	return err
}

// withoutQuotedSecret withholds the server's refusal of a patched Secret that it
// cannot decode, which quotes the whole object.
func withoutQuotedSecret(kind schema.GroupVersionKind, err error) error {
	if cause, found := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); found && cause.Field == "patch" && kind.GroupKind() == secretKind {
		return errors.New(kubeproxy.BadSecretPatch)
	}
	return err
}
