from fid_kg.query.sparql.statement import Statement, parse

__all__ = ["Statement", "parse"]
