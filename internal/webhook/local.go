package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// IsLoopback reports whether a host is this machine by its very name.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// SharesLoopback reports whether the API server can call a port on this machine's
// loopback. A loopback address is not enough: it may lead into a container or a
// tunnel, so the address that the server gives for itself must be ours too.
func SharesLoopback(ctx context.Context, config *rest.Config, httpClient *http.Client) (bool, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil || !IsLoopback(server.Hostname()) {
		return false, err
	}
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return false, err
	}
	var versions metav1.APIVersions
	body, err := discoverer.RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &versions)
	}
	if err != nil {
		return false, fmt.Errorf("ask the API server for its address: %w", err)
	}
	ours, err := net.InterfaceAddrs()
	return slices.ContainsFunc(versions.ServerAddressByClientCIDRs, func(entry metav1.ServerAddressByClientCIDR) bool {
		host, _, _ := net.SplitHostPort(entry.ServerAddress)
		return IsLoopback(host) || slices.ContainsFunc(ours, func(address net.Addr) bool {
			network, isIP := address.(*net.IPNet)
			return isIP && network.IP.Equal(net.ParseIP(host))
		})
	}), err
}
