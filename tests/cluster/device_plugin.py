"""Fake device plugin: advertises one device to the kubelet under a GPU resource name."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

PLUGIN_DIRECTORY = "/var/lib/kubelet/device-plugins"


def encode_field(field_number, content):
    """Encodes `content`, a string or message of under 128 bytes, as a length-delimited protobuf field."""
    content = content.encode() if isinstance(content, str) else content
    assert len(content) < 128
    return bytes([field_number << 3 | 2, len(content)]) + content


def register_device(resource_name, device_id):
    """Registers `device_id` under `resource_name` with the kubelet. Returns a function that unregisters it."""
    unregistered = threading.Event()

    def list_and_watch(_request, _context):
        yield encode_field(1, encode_field(1, device_id) + encode_field(2, "Healthy"))
        unregistered.wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: encode_field(1, b"")),
    }
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix://{PLUGIN_DIRECTORY}/test.sock")
    server.start()
    with grpc.insecure_channel(
        f"unix://{PLUGIN_DIRECTORY}/kubelet.sock", [("grpc.default_authority", "localhost")]
    ) as channel:
        register = channel.unary_unary("/v1beta1.Registration/Register")
        register(encode_field(1, "v1beta1") + encode_field(2, "test.sock") + encode_field(3, resource_name))
    return lambda: (unregistered.set(), server.stop(0))
