package kopf

import (
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/crypto/blake2b"
)

const (
	maxKey = 63
	// ownedSuffix tells a ReplicaSet's own keys from those copied from its Deployment.
	ownedSuffix = "-ofDRS"
)

var (
	keyEscaper  = strings.NewReplacer("/", ".", "<", "_", ">", "_")
	hashEscaper = strings.NewReplacer("+", "-", "/", ".")
)

// annotationKeys are the keys that Kopf stores an id under, the one it reads first
// in front. They differ in whether the prefix counts towards the length.
func annotationKeys(prefix, id string) []string {
	safe := keyEscaper.Replace(id)
	newer, older := safe, safe
	if len(id) > maxKey {
		newer = cut(safe, maxKey, hashSuffix(id))
	}
	if room := maxKey - len(prefix) - 1; len(safe) > room {
		older = cut(safe, room, hashSuffix(safe))
	}
	return slices.Compact([]string{prefix + "/" + newer, prefix + "/" + older})
}

func cut(name string, room int, suffix string) string {
	return name[:max(0, min(len(name), room-len(suffix)))] + suffix
}

func hashSuffix(text string) string {
	hash, _ := blake2b.New(4, nil) // the size is valid
	hash.Write([]byte(text))
	return strings.TrimRight("-"+hashEscaper.Replace(base64.StdEncoding.EncodeToString(hash.Sum(nil))), "=-.")
}
