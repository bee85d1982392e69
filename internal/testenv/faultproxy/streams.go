package faultproxy

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// protobufMagic starts every object in Kubernetes' protobuf encoding.
const protobufMagic = "k8s\x00"

// A streamFormat is an encoding of watch events.
type streamFormat interface {
	// events returns a function that reads one whole event, framing included.
	events(io.Reader) func() ([]byte, error)
	errorEvent(*metav1.Status) ([]byte, error)
}

func formatOf(resp *http.Response) streamFormat {
	if strings.HasPrefix(resp.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		return protobufStream{}
	}
	return jsonStream{}
}

type jsonStream struct{}

func (jsonStream) events(r io.Reader) func() ([]byte, error) {
	decoder := json.NewDecoder(r)
	return func() ([]byte, error) {
		var event json.RawMessage
		err := decoder.Decode(&event)
		return append(event, '\n'), err
	}
}

func (jsonStream) errorEvent(status *metav1.Status) ([]byte, error) {
	event, err := json.Marshal(metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Object: status}})
	return append(event, '\n'), err
}

// In a protobufStream, each event follows its length in four bytes.
type protobufStream struct{}

func (protobufStream) events(r io.Reader) func() ([]byte, error) {
	return func() ([]byte, error) {
		length := make([]byte, 4)
		if _, err := io.ReadFull(r, length); err != nil {
			return nil, err
		}
		event := make([]byte, binary.BigEndian.Uint32(length))
		_, err := io.ReadFull(r, event)
		return append(length, event...), err
	}
}

func (protobufStream) errorEvent(status *metav1.Status) ([]byte, error) {
	raw, err := status.Marshal()
	if err != nil {
		return nil, err
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: status.APIVersion, Kind: status.Kind}, Raw: raw}
	if raw, err = envelope.Marshal(); err != nil {
		return nil, err
	}
	event := metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Raw: append([]byte(protobufMagic), raw...)}}
	if raw, err = event.Marshal(); err != nil {
		return nil, err
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(raw))), raw...), nil
}
