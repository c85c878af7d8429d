"""ULog files, byte by byte as in https://docs.px4.io/main/en/dev_log/ulog_file_format."""

import struct

SYNC = b"\x08\x00S" + bytes([0x2F, 0x73, 0x13, 0x20, 0x25, 0x0C, 0xBB, 0x12])


def message(kind, payload):
    return struct.pack("<HB", len(payload), ord(kind)) + payload


def definitions(*formats, incompatible=0, appended_at=0):
    """The file's header, its flags and its formats."""
    header = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 1_000_000)
    flags = message("B", bytes(8) + struct.pack("<4Q", incompatible, appended_at, 0, 0))
    return header + flags + b"".join(message("F", text.encode()) for text in formats)


def subscription(number, topic, instance=0):
    return message("A", struct.pack("<BH", instance, number) + topic.encode())


def data(number, layout, *values):
    return message("D", struct.pack(f"<H{layout}", number, *values))
