"""Peers are what a practitioner would use in place of Acclimate. Each is a module here and a line below."""

from acclimate._bench.peers.base import Peer
from acclimate._bench.peers.frozen import Frozen
from acclimate._bench.peers.setfit import SetFit

PEERS: dict[str, Peer] = {"frozen": Frozen(), "setfit": SetFit()}
