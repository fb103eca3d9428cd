"""Importing a module registers its rows, so this is the order of the table."""

import bench.scenarios.lookup  # noqa: F401
import bench.scenarios.indexing  # noqa: F401
import bench.scenarios.serving  # noqa: F401
import bench.scenarios.scale  # noqa: F401
import bench.scenarios.cores  # noqa: F401
import bench.scenarios.replicas  # noqa: F401
import bench.scenarios.lists  # noqa: F401
import bench.scenarios.crash_logs  # noqa: F401
import bench.scenarios.crashes  # noqa: F401
import bench.scenarios.crash_groups  # noqa: F401
import bench.scenarios.dumps  # noqa: F401
import bench.scenarios.call_trees  # noqa: F401
import bench.scenarios.orderfiles  # noqa: F401
import bench.scenarios.first_calls  # noqa: F401
import bench.scenarios.recording  # noqa: F401
import bench.scenarios.logs  # noqa: F401
import bench.scenarios.xray_convert  # noqa: F401
import bench.scenarios.xray_account  # noqa: F401
import bench.scenarios.profilers  # noqa: F401
import bench.scenarios.perf_recordings  # noqa: F401
import bench.scenarios.page  # noqa: F401
