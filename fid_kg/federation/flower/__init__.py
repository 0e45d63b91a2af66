from fid_kg.federation.flower.offline import SETTINGS

__all__ = ["SETTINGS"]
