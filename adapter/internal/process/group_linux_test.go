package process

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

func TestOrphansAreReapedAsInAContainer(t *testing.T) {
	t.Parallel()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	out, err := script(`sleep 600 >/dev/null 2>&1 & echo $!`).Output(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := os.Stat("/proc/" + strings.TrimSpace(string(out)))
		return os.IsNotExist(err), nil
	}); err != nil {
		t.Errorf("the orphan %s is still there: %v", out, err)
	}
}
