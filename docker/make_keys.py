"""Writes a cluster's self-signed certificate and key, and a settings file that names them.

python make_keys.py FOLDER
"""

import os
import sys
from pathlib import Path

from distributed import Security

folder = Path(sys.argv[1])
if not (folder / "client.yaml").exists():
    os.umask(0o077)
    keys = Security.temporary()
    (folder / "cert.pem").write_text(keys.tls_ca_file)
    (folder / "key.pem").write_text(keys.tls_client_key)
    (folder / "client.yaml").write_text("tls: {ca_file: cert.pem, cert: cert.pem, key: key.pem}\n")
