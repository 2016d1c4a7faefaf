"""Run a shell script on a configuration, under the model."""

from dataclasses import replace

from jumpswitch import qemu
from jumpswitch.definitions.configuration import load_configuration
from jumpswitch.definitions.cpu_profile import load_cpu_profile
from jumpswitch.engines import model
from jumpswitch.guest import image
from jumpswitch.kernel.build import build_kernel


def run_script(config_name, script, directory, files=None, cpu="haswell"):
    """Return the script's output and the kernel. The model writes its tables to `directory`."""
    config = load_configuration(config_name)
    kernel = build_kernel(config.build)
    machine = model.create_machine(load_cpu_profile(cpu), kernel, directory, seed=1)
    machine = replace(machine, cmdline=f"{config.cmdline} {machine.cmdline}")
    script_result = qemu.run_script(
        script,
        kernel.vmlinux,
        image.build_image(),
        directory,
        machine,
        files=files or {},
        timeout=300,
    )
    assert script_result.status == 0, script_result.output
    return script_result.output, kernel
