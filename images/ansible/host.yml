# Prepare Debian hosts to build and run the lab. `make setup` runs this for the local machine.
- name: Prepare a lab host
  hosts: all
  gather_facts: false
  become: true
  vars:
    ansible_python_interpreter: /usr/bin/python3
    packages: "{{ lookup('file', 'packages.txt').splitlines() | select('match', '[a-z]') }}"
  module_defaults:
    ansible.builtin.apt:
      install_recommends: false
      lock_timeout: 300

  tasks:
    - name: Install the build tools and QEMU
      ansible.builtin.apt:
        name: "{{ packages }}"
        update_cache: true
