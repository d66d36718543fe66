"""Text for files in a folder of manifests."""

CIPHERTEXT = "ENC[AES256_GCM,data:hunter2=,iv:aXY=,tag:dGFn,type:str]"


def config_map(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: hunter2\n"
