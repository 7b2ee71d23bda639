package wire

import (
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// method is one call of etcd's API.
type method struct {
	request, reply protoreflect.MessageType
	unary          bool
}

// methods finds a method by its gRPC path, or by one of its paths in the gateway.
var methods = sync.OnceValue(func() map[string]*method {
	byPath := map[string]*method{}
	for _, file := range []protoreflect.FileDescriptor{pb.File_rpc_proto, v3lockpb.File_v3lock_proto, v3electionpb.File_v3election_proto} {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				d := service.Methods().Get(j)
				m := &method{request: typeOf(d.Input()), reply: typeOf(d.Output()), unary: !d.IsStreamingServer()}
				byPath["/"+string(service.FullName())+"/"+string(d.Name())] = m
				rule := proto.GetExtension(d.Options(), annotations.E_Http).(*annotations.HttpRule)
				byPath[rule.GetPost()] = m
				for _, alias := range rule.GetAdditionalBindings() {
					byPath[alias.GetPost()] = m
				}
			}
		}
	}
	delete(byPath, "")
	return byPath
})

func typeOf(message protoreflect.MessageDescriptor) protoreflect.MessageType {
	found, _ := protoregistry.GlobalTypes.FindMessageByName(message.FullName()) // the imports have registered it
	return found
}
