"""Nodes, partitions, reservations, licences and switches, as dicts."""

from coralq_slurm import values
from coralq_slurm.commands import run
from coralq_slurm.legacy.base import Fields, Listing, clock, renamed
from coralq_slurm.resources import Nodes, Partitions, Reservations, show

_NODE_KEYS = {
    "arch": "architecture",
    "os": "operating_system",
    "version": "slurm_version",
    "node_addr": "address",
    "node_hostname": "hostname",
    "cpus": "total_cpus",
    "alloc_cpus": "allocated_cpus",
    "cores": "cores_per_socket",
    "threads": "threads_per_core",
    "alloc_mem": "allocated_memory",
    "alloc_memory": "allocated_memory",
    "free_mem": "free_memory",
    "tmp_disk": "temporary_disk",
    "last_busy": "last_busy_time",
    "gres": "configured_gres",
    "features": "available_features",
    "features_active": "active_features",
}
_PARTITION_KEYS = {
    "allow_accounts": "allowed_accounts",
    "allow_groups": "allowed_groups",
    "allow_qos": "allowed_qos",
    "qos_char": "qos",
    "def_mem_per_cpu": "default_memory_per_cpu",
    "def_mem_per_node": "default_memory_per_node",
    "max_mem_per_cpu": "max_memory_per_cpu",
    "max_mem_per_node": "max_memory_per_node",
}


class _Named(Listing[str]):
    def find_id(self, name: str) -> Fields:
        """Return one record, which is empty if there is none of that name."""
        return self.get().get(name, {})


class node(_Named):
    def _load(self) -> dict[str, Fields]:
        return {
            name: renamed(record, _NODE_KEYS)
            | {
                "cpu_load": round(record.cpu_load * 100),
                "gres": [f"{kind}:{amount}" for kind, amount in record.configured_gres.items()],
                "features": ",".join(record.available_features) or None,
                "features_active": ",".join(record.active_features) or None,
            }
            for name, record in Nodes.load().items()
        }

    def get_node(self, nodeID: str | None) -> dict[str, Fields]:
        return {name: fields for name, fields in self.get().items() if nodeID in (name, None)}


class partition(_Named):
    """Here times are seconds."""

    def _load(self) -> dict[str, Fields]:
        found = {}
        for name, record in Partitions.load().items():
            fields = found[name] = renamed(record, _PARTITION_KEYS)
            for key, unset in (("max_time", "UNLIMITED"), ("default_time", "NONE")):
                seconds = fields[key] * 60
                fields[key], fields[f"{key}_str"] = (seconds, clock(seconds)) if seconds else (unset, unset)
            fields |= {key: "ALL" for key, value in fields.items() if value == ["ALL"]}
            fields["max_nodes"] = "UNLIMITED" if record.max_nodes is None else record.max_nodes
            fields["flags"] = {"Default": int(record.is_default), "Hidden": int(record.is_hidden)}
        return found


class reservation(_Named):
    def _load(self) -> dict[str, Fields]:
        return {
            name: renamed(record, {"node_list": "nodes"}) | {"flags": ",".join(record.flags)}
            for name, record in Reservations.load().items()
        }


class licenses(_Named):
    def _load(self) -> dict[str, Fields]:
        counts = {"total": "Total", "in_use": "Used", "available": "Free"}
        return {
            shown["LicenseName"]: {key: values.integer(shown.get(label)) for key, label in counts.items()}
            | {"remote": int(shown.get("Remote") == "yes")}
            for shown in show("license")
        }


class topology(_Named):
    def _load(self) -> dict[str, Fields]:
        records = values.records(run("scontrol", "show", "topology"), "SwitchName")
        return {
            shown["SwitchName"]: {
                "name": shown["SwitchName"],
                "level": values.integer(shown.get("Level")),
                "link_speed": values.integer(shown.get("LinkSpeed")),
                "nodes": shown.get("Nodes"),
                "switches": shown.get("Switches"),
            }
            for shown in (dict(values.pairs(record)) for record in records)
        }
